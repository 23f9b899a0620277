/* Runs the test that its argument names. */
#include <stdio.h>
#include <string.h>

#include "protocol.h"

#define EXPECT(command, wanted) failures += differs(command, wanted, __LINE__)

static int differs(const char *command, const char *wanted, int line) {
    char reply[REPLY_SIZE];
    answer(command, reply);
    if (strcmp(reply, wanted) == 0) return 0;
    printf("%s:%d: %s gave %s, not %s\n", __FILE__, line, command, reply, wanted);
    return 1;
}

int main(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "";
    int failures = 0;
    if (strcmp(name, "crc") == 0) {
        EXPECT("CRC 123456789", "10673");
        EXPECT("CRC ", "65535");
    } else if (strcmp(name, "temperature") == 0) {
        EXPECT("TEMP 0", "-50000");
        EXPECT("TEMP 4095", "280000");
    } else if (strcmp(name, "bad_input") == 0) {
        EXPECT("TEMP 4096", "ERROR");
        EXPECT("TEMP ", "ERROR");
        EXPECT("IDLE", "ERROR");
    } else {
        printf("There is no test `%s`.\n", name);
        return 2;
    }
    return failures != 0;
}
