#pragma once

enum { REPLY_SIZE = 32 };

/* Answers one command line:
 *   ID            the product and its version
 *   CRC <text>    the text's CRC-16/CCITT-FALSE, in decimal
 *   TEMP <code>   a 12-bit ADC code of the sensor (500 mV at 0 C, 10 mV/C, 3.3 V reference) in millidegrees
 */
void answer(const char *command, char reply[REPLY_SIZE]);
