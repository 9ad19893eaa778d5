"""The Unix socket by which commands reach the running agent: one JSON request and one reply for each connection."""

import errno
import fcntl
import json
import logging
import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import msgspec

from arpwarden.errors import InputError
from arpwarden.service.control_messages import AnyRequest, Reply, Request, Response

SOCKET_NAME = "control.sock"
REQUEST_TIMEOUT_SECONDS = 10
RESPONSE_TIMEOUT_SECONDS = 20
MAX_REQUEST_BYTES = 4096
DISK_ERRORS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)  # these must not stop detection
PEER_CREDENTIALS = struct.Struct("iII")  # process, user and group id

RequestHandler = Callable[[AnyRequest, int], object]  # takes a request and its sender's user id

logger = logging.getLogger(__name__)


class AgentNotRunningError(InputError):
    pass


@contextmanager
def lock_state_directory(state_directory: Path) -> Iterator[None]:
    """Hold an exclusive lock, or raise `InputError` if another process holds it."""
    with _open_directory(state_directory, os.O_RDONLY) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{state_directory}: another arpwarden is using this state directory") from None
        yield


@contextmanager
def serve_control_socket(
    state_directory: Path, handle_request: RequestHandler, warn: Callable[[str], None]
) -> Iterator[None]:
    """Serve requests on a thread. Only root and the agent's user and group can connect."""
    path = state_directory / SOCKET_NAME
    with _open_directory(state_directory, os.O_PATH) as descriptor, socket.socket(socket.AF_UNIX) as server:
        try:
            path.unlink(missing_ok=True)
            server.bind(_get_socket_address(descriptor))
            path.chmod(0o660)
        except OSError as error:
            if error.errno not in DISK_ERRORS:
                raise
            warn(f"{path} cannot be created ({error.strerror}); commands cannot reach the agent until a restart")
        else:
            server.listen()
            Thread(target=_serve_requests, args=(server, handle_request), name="control", daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
                path.unlink()


def send_request(state_directory: Path, request: Request[Response]) -> Response:
    """Return the agent's response. Raises `AgentNotRunningError`, or `InputError` if the request fails."""
    path = state_directory / SOCKET_NAME
    try:
        with _open_directory(state_directory, os.O_PATH) as descriptor, socket.socket(socket.AF_UNIX) as client:
            client.settimeout(RESPONSE_TIMEOUT_SECONDS)
            client.connect(_get_socket_address(descriptor))
            # Arguments that are not UTF-8 contain surrogates, which the standard library's encoder can escape.
            client.sendall(json.dumps(msgspec.to_builtins(request)).encode() + b"\n")
            with client.makefile("rb") as stream:
                reply = msgspec.json.decode(stream.read(), type=Reply)
        if reply.error is not None:
            raise InputError(reply.error)
        response: Response = msgspec.json.decode(reply.result, type=request.get_response_type())
    except (FileNotFoundError, ConnectionRefusedError):
        raise AgentNotRunningError(f"no agent is running with the state directory {state_directory}") from None
    except PermissionError:
        raise InputError(f"{state_directory}: only root and the service's group may operate the agent") from None
    except TimeoutError:
        raise InputError(f"no response from {path} within {RESPONSE_TIMEOUT_SECONDS} s") from None
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"invalid response from {path} ({error}); after an upgrade, restart the agent") from None
    return response


def _serve_requests(server: socket.socket, handle_request: RequestHandler) -> None:
    with suppress(OSError):  # raised by `accept` once the socket is shut down
        while True:
            client, _ = server.accept()
            with suppress(OSError), client, client.makefile("rb") as stream:
                client.settimeout(REQUEST_TIMEOUT_SECONDS)
                credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, PEER_CREDENTIALS.size)
                _, user_id, _ = PEER_CREDENTIALS.unpack(credentials)
                client.sendall(_build_reply(stream.readline(MAX_REQUEST_BYTES), user_id, handle_request))


def _build_reply(line: bytes, user_id: int, handle_request: RequestHandler) -> bytes:
    try:
        request = msgspec.json.decode(line, type=AnyRequest)
        reply = Reply(result=msgspec.Raw(msgspec.json.encode(handle_request(request, user_id))))
    except msgspec.DecodeError as error:
        reply = Reply(error=f"invalid request: {error}")
    except (InputError, ValueError) as error:
        reply = Reply(error=str(error))
    except Exception as error:
        logger.exception("a control request failed")
        reply = Reply(error=f"{type(error).__name__}: {error}")
    return msgspec.json.encode(reply)


@contextmanager
def _open_directory(directory: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(directory, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _get_socket_address(directory_descriptor: int) -> str:
    return f"/proc/self/fd/{directory_descriptor}/{SOCKET_NAME}"  # a socket's path is limited to 107 bytes
