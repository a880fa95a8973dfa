"""The rules for origins and addresses. Nothing here touches a network."""

from ipaddress import IPv6Address, ip_address

import pytest

from computerd.calls.egress import Allowlist, Origin, check_grant, is_public

PUBLIC = """
    1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
    169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0
    223.255.255.255 2606:4700::1111 2a00:1450::1 2001:4860::8888
""".split()  # noqa: SIM905
NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254
    168.63.129.16 169.254.0.1 169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1
    198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:1.1.1.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1
    2001::1 2001:db8::1 2002:a00:1::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1
""".split()  # noqa: SIM905


def test_public_addresses():
    assert [text for text in PUBLIC if not is_public(ip_address(text))] == []
    assert [text for text in NOT_PUBLIC if is_public(ip_address(text))] == []


@pytest.mark.parametrize(
    "grant",
    [
        "https://a.example",
        "https://A.example:443/",
        "http://127.0.0.1:8080",
        "http://[::1]:81",
        "https://bü.example",
    ],
)
def test_an_origin_is_a_grant(grant):
    check_grant(grant)
    assert Allowlist([grant]).allows_origin(Origin.of(grant.rstrip("/") + "/path?query"))


@pytest.mark.parametrize(
    "grant",
    [
        *(
            "",
            "*",
            "a.example",
            "a.example:443",
            "https://",
            "https://*.example",
            "ftp://a.example",
            "file:///",
        ),
        *("https://a.example/v1", "https://a.example?", "https://a.example#x", "https://me@a.example"),
        *("https://a.example:65536", "http://10.0.0.0/8", "https://\ud800"),
    ],
    ids=ascii,
)
def test_anything_else_is_refused_by_name(grant):
    with pytest.raises(ValueError, match="must be an origin") as caught:
        check_grant(grant)
    assert repr(grant) in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        *(
            "http://api.example",
            "http://api.example:443",
            "https://api.example:8443",
            "https://x.api.example",
        ),
        *("https://api.example.other.example", "https://api.example@other.example", "https://api.example."),
        *("https://other.example\\@api.example", "https://other.example#@api.example"),
    ],
)
def test_a_grant_covers_one_origin(url):
    assert not Allowlist(["https://api.example"]).allows_origin(Origin.of(url))


@pytest.mark.parametrize("host", ["127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "１２７.0.0.1"])
def test_every_spelling_of_an_address_is_that_address(host):
    assert Origin.of(f"http://{host}/") == Origin("http", "127.0.0.1", 80)


def allows(grants, url, address):
    return Allowlist(grants).allows_address(Origin.of(url), ip_address(address))


def test_a_granted_name_reaches_public_addresses_only():
    name = "https://api.example"
    assert [text for text in PUBLIC + NOT_PUBLIC if allows([name], name, text)] == PUBLIC
    assert not allows([], name, PUBLIC[0])


def test_a_private_address_needs_a_grant_with_the_same_scheme_and_port():
    name = "http://db.example:81"
    assert allows([name, "http://10.0.0.5:81"], name, "10.0.0.5")
    assert allows([name, "http://[FD00:0::5]:81"], name, "fd00::5")
    assert not allows([name, "http://10.0.0.5:81"], name, "10.0.0.6")
    assert not allows([name, "http://10.0.0.5:81"], name, "::ffff:10.0.0.5")
    assert not allows([name, "http://10.0.0.5:82", "https://10.0.0.5:81"], name, "10.0.0.5")
    assert not allows(["http://10.0.0.5:81"], name, "10.0.0.5")


def test_localhost_names_the_loopback_addresses_and_no_other():
    name = "http://localhost:81"
    assert [text for text in PUBLIC + NOT_PUBLIC if allows([name], name, text)] == ["127.0.0.1", "::1"]


def test_an_address_is_written_as_a_grant_would_be():
    origin = Origin.of("https://api.example")
    assert str(origin.at(IPv6Address("::ffff:10.0.0.5"))) == "https://[::ffff:a00:5]"
    assert str(origin.at(IPv6Address("fe80::1%eth0"))) == "https://[fe80::1]"
