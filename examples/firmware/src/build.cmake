# `cmake -P src/build.cmake` builds the same firmware as the `prepare` of FW-UART-001.
file(MAKE_DIRECTORY build)
execute_process(
  COMMAND arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -Og -g -Wall -ffreestanding -nostdlib
          -Wl,--build-id -T src/link.ld src/main.c src/protocol.c -o build/firmware.elf
  COMMAND_ERROR_IS_FATAL ANY)
