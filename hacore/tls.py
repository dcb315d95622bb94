"""How a server's certificate is checked."""

import ssl


def client_context(*, cafile: str | None = None, cadata: str | None = None) -> ssl.SSLContext:
    """Trusts the given authority, or else those of the system. The chain, the dates and the server's name are checked.

    Since 3.13, Python also demands extensions that an authority from a plain `openssl req -x509` lacks. An upgrade of
    the system would then cut a host off from servers that it has always trusted.
    """
    context = ssl.create_default_context(cafile=cafile, cadata=cadata)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
