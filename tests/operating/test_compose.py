"""The compose file, built and brought up by podman-compose. `TEST_BASE_IMAGE` names another base for the image."""

import os
import secrets
import subprocess

import pytest

import teletensor as tt
from tests.support.certificates import issue
from tests.support.pages import ROOT, blocks
from tests.support.servers import eventually
from tests.support.tools import free_port, tool
from tests.support.users import TOKENS, write_tokens

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_the_service_keeps_its_tensors_alone_and_with_the_manuals_override(tmp_path):
    project, port, override = f"teletensor{secrets.token_hex(4)}", free_port(), tmp_path / "override.yml"
    container, address = f"{project}_teletensor_1", f"localhost:{port}"
    files = ["-p", project, "-f", ROOT / "docker-compose.yml", "-f", override]

    def run(program, *words):
        done = subprocess.run([tool(program), *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def up():
        run("podman-compose", *files, "up", "-d", "teletensor")
        check = [tool("podman"), "healthcheck", "run", container]
        eventually(lambda: subprocess.run(check, capture_output=True).returncode == 0, 120)

    override.write_text(f'services:\n  teletensor:\n    ports: !override ["127.0.0.1:{port}:50051"]\n')
    base = [f"--build-arg=BASE={image}" for image in [os.environ.get("TEST_BASE_IMAGE")] if image]
    run("podman-compose", *files, "build", *base, "teletensor")
    try:
        up()
        assert run("podman", "exec", container, "id", "-u") == "10001\n"
        session = tt.connect(address, lease=1000)
        h = session.publish("h", tt.zeros(2**20), shared=True)
        h += 7
        session.sync()
        run("podman-compose", *files, "down")
        session._close(wait=False)

        (folder := tmp_path / "secrets").mkdir()
        write_tokens(folder)
        issue(folder, "server", host="localhost")
        manual = blocks(ROOT / "docs/deployment.md", "yaml").replace("./secrets", str(folder))
        override.write_text(manual.replace('"50051:50051"', f'"127.0.0.1:{port}:50051"'))
        up()
        with tt.connect(address, ca=folder / "server.crt", token=TOKENS["alice"]) as session:
            assert set(session.lookup("h", owner="anonymous").numpy()) == {7}
        with pytest.raises(tt.errors.Unauthenticated):
            tt.connect(address, ca=folder / "server.crt")
    finally:
        run("podman-compose", *files, "down", "--volumes")
        run("podman", "rmi", f"{project}_teletensor")
