"""The BPF assembler, checked by the kernel on a pair of Unix sockets."""

import socket

import pytest

from arpwarden_plugins.bpf import Instruction, Opcode, attach_filter


@pytest.mark.parametrize("distance", [1, 253, 254, 255, 256, 600])
@pytest.mark.parametrize(("first_byte", "expected_length"), [(1, 3), (2, 4), (3, 5), (4, 6)])
def test_conditional_jump_reaches_a_label_at_any_distance(distance, first_byte, expected_length):
    program = [
        Instruction(Opcode.LOAD_BYTE_X),
        Instruction(Opcode.IF_EQUAL, 1, "first"),
        Instruction(Opcode.IF_ABOVE, 2, otherwise="second"),
        Instruction(Opcode.IF_EQUAL, 3, "third", "fourth"),
        *[Instruction(Opcode.RETURN, 1)] * distance,
    ]
    for length, label in enumerate(["first", "second", "third", "fourth"], 3):
        program += [label, Instruction(Opcode.RETURN, length)]
    sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
    with sender, receiver:
        attach_filter(receiver, program)
        sender.send(bytes([first_byte]) * 10)
        assert len(receiver.recv(10)) == expected_length
