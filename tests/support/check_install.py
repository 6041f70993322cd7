"""Import and serve with an installed copy, from an empty directory: `python -m tests.support.check_install PROGRAM`."""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from sessions.demo.transcripts import Claude, Recording


def check_installation(program, temporary_directory):
    recording = Recording()
    Claude(recording, 1_780_000_000).add_prompt("An installed copy").add_reply("Works")
    for write in recording.writes:
        write.append_under(temporary_directory / "home")
    (temporary_directory / "empty").mkdir()
    process_options = {
        "cwd": temporary_directory / "empty",
        "env": {"PATH": os.environ["PATH"], "HOME": str(temporary_directory / "home")},
    }
    subprocess.run([program, "import"], check=True, **process_options)
    sdk_code = "from htmlgraph import SDK; assert SDK().sessions.get('1').result == 'Works'"
    subprocess.run([Path(program).resolve().with_name("python"), "-c", sdk_code], check=True, **process_options)
    with subprocess.Popen(
        [program, "serve", "--no-browser", "--port", "0"], stdout=subprocess.PIPE, **process_options
    ) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline().decode())[0]
            opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
            page = opener.open(url).read().decode()
            assert "An installed copy" in page
            assets = re.findall(r'"(/static/[^"]+)"', page)
            assert assets
            for asset in assets:
                assert opener.open(url.partition("/sign-in/")[0] + asset).read()
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        check_installation(sys.argv[1], Path(directory))
