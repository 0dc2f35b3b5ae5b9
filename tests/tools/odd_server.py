"""odd_server.py PORT ROOT [HABIT...]: serves files as some real servers do, and nginx cannot be made to.

  once         each address works one time
  plain        no ranges
  now          Last-Modified is the time of the reply, and there is no ETag
  ends=N       N back ends answer in turn, each with an ETag of its own; 0 makes a new one for each reply
  sticky=N     the first N replies come from one back end
  cap=N        more than N requests at a time are refused, with status=STATUS (403)
  rate=BYTES   each reply is sent at this rate a second
  quota=N      the request after the first N gets one 429

GET /peak gives the most requests that were in flight together.
"""

import itertools
import os
import sys
import time

import web_standin

HABITS = web_standin.settings(sys.argv[3:])
NUMBERS = itertools.count()
USED = set()
LOAD = {"now": 0, "peak": 0}


class Throttled:
    def __init__(self, stream):
        self.stream = stream

    def write(self, data):
        for start in range(0, len(data), 1 << 18):
            self.stream.write(data[start : start + (1 << 18)])
            time.sleep(min(len(data) - start, 1 << 18) / int(HABITS["rate"]))

    def __getattr__(self, name):
        return getattr(self.stream, name)


class Handler(web_standin.Handler):
    def setup(self):
        super().setup()
        if "rate" in HABITS:
            self.wfile = Throttled(self.wfile)

    def take_turn(self):
        with web_standin.LOCK:
            if LOAD["now"] >= int(HABITS.get("cap", 1000)):
                return False
            LOAD["now"] += 1
            LOAD["peak"] = max(LOAD.values())
        time.sleep(0.01)
        with web_standin.LOCK:
            LOAD["now"] -= 1
        return True

    def validators(self, number):
        if "now" in HABITS:
            return {"Last-Modified": self.date_time_string(time.time() + number % 2)}
        ends = int(HABITS.get("ends", 1))
        return {"ETag": f'"end-{0 if number < int(HABITS.get("sticky", 0)) else number % ends if ends else number}"'}

    def answer(self):
        if self.route == "/peak":
            return self.reply(200, LOAD["peak"])
        if not self.take_turn():
            return self.reply(int(HABITS.get("status", 403)))
        number = next(NUMBERS)
        if number == int(HABITS.get("quota", -1)):
            return self.reply(429)
        if "forbidden" in self.route:
            return self.reply(403)
        if "once" in HABITS and self.path in USED:
            return self.reply(404)
        USED.add(self.path)
        with open(os.path.join(sys.argv[2], self.route[1:]), "rb") as file:
            data = file.read()
        if "plain" in HABITS:
            return self.reply(200, data, self.validators(number))
        return self.reply_with_range(data, self.validators(number))


web_standin.serve(sys.argv[1], Handler)
