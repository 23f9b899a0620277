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

static void send_text(const char *text) {
    while (*text) send(*text++);
}

static void send_line(const char *line) {
    send_text(line);
    send('\n');
}

static void send_hex(uint32_t number, int digits) {
    while (digits--) send("0123456789abcdef"[number >> 4 * digits & 15]);
}

/* The linker's --build-id writes this note, and link.ld puts it into flash. */
extern const struct {
    uint32_t name_size, id_size, type;
    char name[4];
    uint8_t id[];
} build_id_note;

static void send_build_id(void) {
    for (uint32_t place = 0; place < build_id_note.id_size; place++) send_hex(build_id_note.id[place], 2);
    send('\n');
}

static int is_same(const char *one, const char *other) {
    while (*one && *one == *other) one++, other++;
    return *one == *other;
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
        if (is_same(command, "BUILD")) {
            send_build_id();
        } else {
            answer(command, reply);
            send_line(reply);
        }
    }
}

/* What the core pushes on the stack when it takes an exception. */
typedef struct {
    uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
} Stacked;

#define FAULT_STATUS (*(volatile uint32_t *)0xE000ED28)

static void send_register(const char *label, uint32_t value) {
    send_text(label);
    send_hex(value, 8);
}

__attribute__((used)) static void report_fault(const Stacked *stacked) {
    send_register("HardFault PC=0x", stacked->pc);
    send_register(" LR=0x", stacked->lr);
    send_register(" xPSR=0x", stacked->xpsr);
    send_register(" CFSR=0x", FAULT_STATUS);
    send('\n');
    for (;;) {}
}

/* This firmware uses only the main stack. */
__attribute__((naked)) static void fault(void) { __asm__("mrs r0, msp\n b report_fault"); }

extern char stack_top[];
__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
