"""generated_bucket.py PORT PAGES: an S3 bucket that only lists, 1,000 JPEGs of 100 to 810 KB a page, 455 KB on average.

Nothing is stored, so the listing may be of any length. /totals gives the number of objects and their bytes.
"""

import random
import sys

import web_standin

PAGES = int(sys.argv[2])
SIZES = random.Random(0).choices(range(100_000, 810_001), k=500)
SIZES += [910_000 - size for size in SIZES]
# Every page has the same objects, in a directory of its own.
OBJECTS = "".join(
    f'<Contents><Key>train/@/{number:03}.jpg</Key><ETag>"{number:032x}"</ETag><Size>{size}</Size></Contents>'
    for number, size in enumerate(SIZES)
)


class Handler(web_standin.Handler):
    def answer(self):
        if self.route == "/totals":
            return self.reply(200, {"files": PAGES * len(SIZES), "bytes": PAGES * sum(SIZES)})
        if "list-type" not in self.query:
            return self.reply(501)
        page = int(self.query.get("continuation-token", 0))
        state = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{page + 1}</NextContinuationToken>"
        if page + 1 == PAGES:
            state = "<IsTruncated>false</IsTruncated>"
        return self.reply(200, f"<ListBucketResult>{state}{OBJECTS.replace('@', f'{page:05}')}</ListBucketResult>")


web_standin.serve(sys.argv[1], Handler)
