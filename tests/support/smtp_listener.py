"""Takes mail over STARTTLS, after a login, into a folder. Prints its port."""

import asyncio
import base64
import logging
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult

folder, certificate, key, accepted_file = sys.argv[1:]


def accepted_secret() -> bytes:
    """Returns the one password or token that works now."""
    return Path(accepted_file).read_bytes()


class Keep:
    async def handle_DATA(self, server, session, envelope):
        part = Path(folder, "part")
        part.write_bytes(f"X-Envelope-To: {','.join(envelope.rcpt_tos)}\r\n".encode() + envelope.content)
        part.rename(Path(folder, f"{len(list(Path(folder).iterdir()))}.eml"))
        return "250 OK"

    async def auth_XOAUTH2(self, server: SMTP, arguments: list[str]) -> AuthResult:
        expected = b"user=agent@acme.test\x01auth=Bearer " + accepted_secret() + b"\x01\x01"
        if base64.b64decode(arguments[1]) == expected:
            return AuthResult(success=True)
        # As Gmail does, this gives the reason in a challenge, and says 535 only once that is answered.
        await server.challenge_auth('{"status":"401","schemes":"bearer"}')
        return AuthResult(success=False, handled=False)


def log_in(server, session, envelope, mechanism, data):
    return AuthResult(success=data.password == accepted_secret(), handled=False)


async def main():
    logging.disable()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    def talk():
        return SMTP(
            Keep(),
            hostname="mx",
            tls_context=tls,
            require_starttls=True,
            authenticator=log_in,
            auth_required=True,
        )

    server = await asyncio.get_running_loop().create_server(talk, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
