#include "protocol.h"

#include <stdint.h>

enum { ADC_MAX = 4095 };

/* What follows `prefix` in `text`, or null. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return 0;
    return text;
}

static void write_text(char *out, const char *text) {
    while ((*out++ = *text++)) {}
}

static void write_number(char *out, int32_t number) {
    if (number < 0) {
        *out++ = '-';
        number = -number;
    }
    int32_t place = 1;
    while (number / place >= 10) place *= 10;
    for (; place; place /= 10) *out++ = (char)('0' + number / place % 10);
    *out = 0;
}

/* -1 unless `digits` is an ADC code. */
static int32_t read_code(const char *digits) {
    int32_t code = 0;
    do {
        if (*digits < '0' || *digits > '9') return -1;
        code = code * 10 + (*digits - '0');
        if (code > ADC_MAX) return -1;
    } while (*++digits);
    return code;
}

static uint16_t crc16(const char *text) {
    uint16_t crc = 0xFFFF;
    for (; *text; text++) {
        crc ^= (uint16_t)((uint8_t)*text << 8);
        for (int bit = 0; bit < 8; bit++) crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static int32_t millidegrees(int32_t code) { return code * 330000 / ADC_MAX - 50000; }

void answer(const char *command, char reply[REPLY_SIZE]) {
    const char *rest;
    if ((rest = after(command, "ID")) && !*rest)
        write_text(reply, "thermometer 1.0.0");
    else if ((rest = after(command, "CRC ")))
        write_number(reply, crc16(rest));
    else if ((rest = after(command, "TEMP ")) && read_code(rest) >= 0)
        write_number(reply, millidegrees(read_code(rest)));
    else
        write_text(reply, "ERROR");
}
