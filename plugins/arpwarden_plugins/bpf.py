"""An assembler for classic BPF, with which the kernel selects and truncates the frames of a packet socket."""

import ctypes
import socket
import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

SO_ATTACH_FILTER = 26
INTERFACE_INDEX_OFFSET = 0xFFFF_F008  # a load from this offset gives the interface index
MAX_CONDITIONAL_JUMP = 255  # instructions
INSTRUCTION_FORMAT = struct.Struct("HBBI")


class Opcode(IntEnum):
    """A is the accumulator, X the index register and k the operand. A load past the frame's end drops the frame."""

    LOAD_CONSTANT = 0x00  # A = k
    LOAD_LENGTH = 0x80  # A = length of the frame
    LOAD_WORD = 0x20  # A = the bytes at k
    LOAD_HALF = 0x28
    LOAD_WORD_X = 0x40  # A = the bytes at X + k
    LOAD_HALF_X = 0x48
    LOAD_BYTE_X = 0x50
    LOAD_SLOT = 0x60  # A = scratch slot k
    STORE_SLOT = 0x02
    SET_X = 0x01
    A_TO_X = 0x07
    X_TO_A = 0x87
    ADD = 0x04
    ADD_X = 0x0C
    SUBTRACT_X = 0x1C
    AND = 0x54
    SHIFT_LEFT = 0x64
    SHIFT_RIGHT = 0x74
    JUMP = 0x05
    IF_EQUAL = 0x15
    IF_ABOVE = 0x25
    IF_ABOVE_X = 0x2D
    IF_ANY_BIT = 0x45
    RETURN = 0x06  # return the first k bytes; 0 drops the frame
    RETURN_A = 0x16


class Instruction(NamedTuple):
    """One instruction. A jump names later labels; None is the next instruction."""

    op: Opcode
    k: int = 0
    then: str | None = None
    otherwise: str | None = None


Program = list[Instruction | str]  # a string labels the instruction after it


def assemble_program(program: Iterable[Instruction | str]) -> bytes:
    """Return the machine code. Labels can repeat: a jump goes to the next label of that name."""
    code: list[bytes] = []  # in reverse order, so a position counts the instructions up to the program's end
    positions: dict[str, int] = {}

    def emit_jump(label: str) -> None:
        code.append(INSTRUCTION_FORMAT.pack(Opcode.JUMP, 0, 0, len(code) - positions[label]))

    for instruction in reversed(list(program)):
        if isinstance(instruction, str):
            positions[instruction] = len(code)
        elif instruction.op == Opcode.JUMP and instruction.then:
            emit_jump(instruction.then)
        else:
            next_position = len(code)
            labels = (instruction.then, instruction.otherwise)
            for label in filter(None, labels):
                # Out of range, allowing for the other label's jump: go through an unconditional jump.
                if len(code) - positions[label] >= MAX_CONDITIONAL_JUMP:
                    emit_jump(label)
                    positions[label] = len(code)
            distances = (len(code) - (positions[label] if label else next_position) for label in labels)
            code.append(INSTRUCTION_FORMAT.pack(instruction.op, *distances, instruction.k))
    return b"".join(reversed(code))


def attach_filter(target: socket.socket, program: Iterable[Instruction | str]) -> None:
    """Assemble `program` and make it the filter of the socket `target`."""
    code = assemble_program(program)
    buffer = ctypes.create_string_buffer(code)
    descriptor = struct.pack("HP", len(code) // INSTRUCTION_FORMAT.size, ctypes.addressof(buffer))
    target.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, descriptor)
