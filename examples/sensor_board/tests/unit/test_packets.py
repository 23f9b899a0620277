from board import usb


def test_crc_has_the_standard_check_value():
    assert usb.crc16(b"123456789") == 0xB4C8


def test_the_wire_never_has_seven_ones_in_a_row():
    assert "1" * 7 not in "".join(map(str, usb.encode(b"\xff" * 8)))
