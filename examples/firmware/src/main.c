/* A line in, a line out, over the first CMSDK UART of an Arm MPS2 (Cortex-M3). */
#include <stdint.h>

#include "protocol.h"

typedef struct {
    volatile uint32_t data, state, control, interrupts, baud_divider;
} Uart;

#define UART ((Uart *)0x40004000)
enum { TX_FULL = 1, RX_FULL = 2, TX_ENABLE = 1, RX_ENABLE = 2, LINE_SIZE = 128 };

static void send(char letter) {
    while (UART->state & TX_FULL) {}
    UART->data = (uint8_t)letter;
}

static void send_line(const char *line) {
    while (*line) send(*line++);
    send('\n');
}

/* A line that is too long comes back empty. */
static void receive_line(char line[LINE_SIZE]) {
    for (unsigned length = 0;;) {
        while (!(UART->state & RX_FULL)) {}
        char letter = (char)UART->data;
        if (letter == '\n') {
            line[length < LINE_SIZE ? length : 0] = 0;
            return;
        }
        if (length < LINE_SIZE) line[length++] = letter;
    }
}

void reset(void) {
    UART->baud_divider = 25000000 / 115200;
    UART->control = TX_ENABLE | RX_ENABLE;
    (void)UART->data; /* QEMU delivers nothing until this has been read once. */
    for (;;) {
        char command[LINE_SIZE], reply[REPLY_SIZE];
        receive_line(command);
        answer(command, reply);
        send_line(reply);
    }
}

static void fault(void) {
    send_line("FAULT");
    for (;;) {}
}

extern char stack_top[];
__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
