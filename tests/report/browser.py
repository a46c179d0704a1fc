"""Headless Chromium, driven over the DevTools protocol on a pair of pipes."""

import base64
import fcntl
import itertools
import json
import os
import subprocess
from contextlib import contextmanager

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]

#: Each label that another covers, or that runs out of its figure, and how far the page overflows sideways.
LAYOUT = """(() => {
  const faults = [];
  for (const svg of document.querySelectorAll('.scroll svg')) {
    const frame = svg.getBoundingClientRect();
    const labels = [...svg.querySelectorAll('text')].filter(text => text.textContent);
    const boxes = labels.map(text => text.getBoundingClientRect());
    boxes.forEach((a, i) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.bottom > frame.bottom + 2)
        faults.push('cut: ' + labels[i].textContent);
      boxes.slice(0, i).forEach((b, j) => {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 3 && down > 3) faults.push(labels[i].textContent + ' over ' + labels[j].textContent);
      });
    });
  }
  const page = document.documentElement;
  return page.scrollWidth > page.clientWidth ? [...faults, 'the page scrolls sideways'] : faults;
})()"""


class Tab:
    def __init__(self, send, receive):
        self.send, self.receive, self.numbers = send, receive, itertools.count(1)
        self.events, self.session, self.pending = [], {}, b""
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def read(self):
        while b"\0" not in self.pending:
            self.pending += (more := os.read(self.receive, 1 << 20))
            assert more, "Chromium has gone"
        text, _, self.pending = self.pending.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        os.write(self.send, json.dumps(message).encode() + b"\0")
        while (reply := self.read()).get("id") != message["id"]:
            pass
        return reply["result"]

    def open(self, path, width):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.read()

    def value(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"]["value"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def requests(self):
        urls = (event["request"]["url"] for event in self.seen("Network.requestWillBeSent"))
        return [url for url in urls if not url.startswith("data:")]

    def console(self):
        return self.seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot", captureBeyondViewport=True)["data"])


@contextmanager
def chromium(program, profile):
    (commands, send), (receive, replies) = os.pipe(), os.pipe()

    def as_3_and_4():
        moved = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (commands, replies)]
        for number, end in enumerate(moved, 3):
            os.dup2(end, number)

    words = [program, *FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    process = subprocess.Popen(words, preexec_fn=as_3_and_4, close_fds=False, stderr=subprocess.DEVNULL)
    os.close(commands)
    os.close(replies)
    try:
        yield Tab(send, receive)
    finally:
        process.terminate()
        process.wait(30)
        os.close(send)
        os.close(receive)
