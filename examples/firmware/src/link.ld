/* Arm MPS2 with the AN385 image. The firmware has no writable globals, so there is nothing to copy or clear. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .note.gnu.build-id : { build_id_note = .; KEEP(*(.note.gnu.build-id)) } > FLASH
    .data : { *(.data*) *(.bss*) *(COMMON) } > RAM
}
ASSERT(SIZEOF(.data) == 0, "Writable globals need start-up code that sets them")
