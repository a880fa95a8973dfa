"""`*` in the name of a [workspaces.NAME] section stands for any text, as in a module's `workspaces`."""

ALL, ACME, EU, ODD, OWN = (f"https://{each}.test" for each in ("all", "acme", "eu", "odd", "own"))
CONFIG = f"""
    [workspaces]
    "*".egress = ["{ALL}"]
    "acme-*" = {{egress = ["{ACME}"], container = true}}
    "acme-eu".egress = ["{EU}"]
    "[a]?*".egress = ["{ODD}"]
"""


async def test_a_workspace_gets_every_section_that_matches_its_whole_name(start_daemon):
    expected = {
        "acme-us": [ALL, ACME],
        "acme-": [ALL, ACME],
        "acme-eu": [ALL, ACME, EU],
        "acme-own": [ALL, ACME, OWN],
        "acme": [ALL],
        "not-acme-us": [ALL],
        "ACME-us": [ALL],
        "[a]?b": [ALL, ODD],
    }
    async with start_daemon(CONFIG).connect() as client:
        await client.workspace("acme-own").grant(egress=[OWN])
        assert {name: (await client.workspace(name).describe()).egress for name in expected} == expected
        for name, origins in expected.items():
            assert (await client.workspace(name).granted()).configured_container == (ACME in origins)
