"""Headless Chromium, driven over a pipe with the DevTools protocol.

``python -m tests.browser kg2rules-out/report.html docs/report.png`` takes the README's picture.
"""

import base64
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe"
)
KEYS = {"Tab": 9, "Enter": 13}


class Browser:
    """One tab. ``events`` collects what the page reports, requests and errors included."""

    def __init__(self, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium will not start as root otherwise.
        # Chromium takes commands on descriptor 3 and answers on 4.
        script = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", script, "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.events, self.received, self.session = [], b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self._next()):
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _next(self):
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium hangs"
            data = self.process.stdout.read(2**20)
            assert data, "Chromium has quit"
            self.received += data
        message, _, self.received = self.received.partition(b"\0")
        return json.loads(message)

    def open(self, url, width=1280, height=800):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.call("Page.navigate", url=url)
        self.js("document.readyState == 'complete' || new Promise(done => onload = () => done())")

    def js(self, expression):
        """The value of the expression, once the page has dealt with earlier events."""
        settled = f"new Promise(done => setTimeout(done, 30)).then(() => {expression})"
        reply = self.call(
            "Runtime.evaluate", expression=settled, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def press(self, key):
        event = {"key": key, "windowsVirtualKeyCode": KEYS[key], "text": chr(KEYS[key])}
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, **event)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        self.session = {}
        self.call("Browser.close")
        self.process.communicate(timeout=60)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile)
        browser.open(Path(sys.argv[1]).resolve().as_uri(), width=1240, height=786)
        Path(sys.argv[2]).write_bytes(browser.screenshot())
        browser.close()
