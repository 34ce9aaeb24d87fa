"""A command tool: its arguments come as JSON on stdin, and its result goes as JSON to stdout."""

import json
import sys

DELIVERED = {"A1"}  # stands in for your carrier

number = json.load(sys.stdin)["number"]
json.dump({"number": number, "status": "delivered" if number in DELIVERED else "pending"}, sys.stdout)
