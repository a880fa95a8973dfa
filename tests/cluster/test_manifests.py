"""What can be checked of the image and the manifest without an engine."""

import re
import textwrap
import urllib.request
from pathlib import Path

import computerd
from computerd import config
from tests.daemons import COMMAND, ROOT

CONTAINERFILE = (ROOT / "deploy/Containerfile").read_text()
MANIFEST = (ROOT / "deploy/kubernetes.yaml").read_text()


def test_the_image_copies_what_exists_and_its_configuration_loads():
    copied = [
        path for line in re.findall(r"(?m)^COPY (?!--)(.*)", CONTAINERFILE) for path in line.split()[:-1]
    ]
    assert "deploy/image.toml" in copied and all((ROOT / each).exists() for each in copied)
    assert config.load(ROOT / "deploy/image.toml").http.listen == "0.0.0.0:8750"


async def test_a_pods_command_joins_a_cluster_and_passes_its_probes(start_cluster, tmp_path):
    cluster = start_cluster(0)
    pod = cluster.add()
    settings, script = (
        textwrap.dedent(each[0]) for each in re.findall(r"\|\n(( +).*\n(?:\2.*\n|\n)*)", MANIFEST)
    )
    database = cluster.database_url.replace(f":{cluster.postgres.password}", "")
    for pattern, ours in (
        ("0.0.0.0:8750", pod.address),
        ('postgresql:[^"]*', database),
        ('s3:[^"]*', cluster.storage),
    ):
        settings = re.sub(pattern, ours, settings)
    pod.config_file.write_text(settings)
    script = script.replace("/tmp/", f"{tmp_path}/").replace("/etc/computerd", str(pod.home))
    pod.command = ["sh", "-ec", script.replace("8750", pod.address.partition(":")[2])]
    pod.env |= {
        "PATH": f"{Path(COMMAND).parent}:{pod.env['PATH']}",
        "POD_IP": "127.0.0.1",
        "PGPASSWORD": cluster.postgres.password,
        "COMPUTERD_STATE_DIR": str(pod.state_dir),
        "COMPUTERD_SOCKET": pod.socket,
    }
    async with pod.start().connect() as operator:
        token = await operator.workspace("acme").create_token()
    async with computerd.connect(pod.url, token=token) as client:
        assert (await client.workspace().repl().eval("6 * 7")).value == 42
    assert cluster.owner_of("acme") is pod

    paths = {*re.findall(r"httpGet: \{path: (/\w+)", MANIFEST), *re.findall(r":8750(/\w+)", CONTAINERFILE)}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert {path: direct.open(pod.url + path).status for path in paths} == {"/healthz": 200, "/readyz": 200}
    pod.stop()
