"""Stands in for a model: it gives one fixed plan, and then one fixed answer."""

import os

from surefoot.testing import ScriptedModel

steps = [
    {"step_id": "search", "tool_name": "search_flights", "parameters": {"city": "Oslo"}},
    {
        "step_id": "book",
        "tool_name": "book_flight",
        "parameters": {"flight": "${search[0].flight}", "traveller": "T-7"},
    },
    {
        "step_id": "tell",
        "tool_name": "send_mail",
        "parameters": {"traveller": "T-7", "text": "Booking ${book.booking_id} is confirmed."},
    },
]
model = os.getenv("EXAMPLE_MODEL") or ScriptedModel([{"steps": steps}, "Booked, and the traveller is told."])
