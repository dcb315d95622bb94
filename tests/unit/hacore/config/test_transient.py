import pytest

from tests.unit.hacore.config.configs import warnings_of

UUID = "<uuid>6f1c2a4e-0000-4000-8000-000000000001</uuid>"
KEPT = "type='emulator' persistent_state='yes'"


def tpm(attributes, inside=""):
    return f"<devices><tpm><backend {attributes}>{inside}</backend></tpm></devices>"


def warnings(inside):
    return warnings_of(f'[resources.db]\ntype = "vm"\ndomain = "db"\nxml = "<domain><name>db</name>{inside}</domain>"')


@pytest.mark.parametrize(
    ("inside", "fix"),
    [
        (UUID + tpm("type='emulator'"), "; add persistent_state='yes' to the TPM's <backend>, and share"),
        (tpm("type='emulator' persistent_state='no'"), "<backend>, give the domain a <uuid>, and share"),
        (tpm(KEPT), "; give the domain a <uuid>, and share"),
        ("<os firmware='efi'/>", "add <nvram>"),
        ("<os><loader readonly='yes' type='pflash'>/code</loader><nvram template='/vars'/></os>", "add <nvram>"),
    ],
)
def test_what_a_transient_guest_would_lose_is_warned_of(inside, fix):
    (warning,) = warnings(inside)
    assert warning.startswith("cluster.toml:4: resources.db.xml: ")
    assert fix in warning


@pytest.mark.parametrize(
    "inside",
    [
        "",
        UUID + tpm(KEPT),
        tpm(KEPT, "<source type='dir' path='/shared/tpm'/>"),
        tpm("type='passthrough'"),
        "<os firmware='efi'><nvram>/shared/db.fd</nvram></os>",
        "<os firmware='efi'><nvram type='file'><source file='/shared/db.fd'/></nvram></os>",
        "<os firmware='efi'><loader stateless='yes'/></os>",
    ],
)
def test_what_it_keeps_is_not(inside):
    assert warnings(inside) == []
