"""Stands in for a model: it follows the broker's instructions, and repeats the skill's decision."""

import json
import os

from surefoot.testing import ScriptedModel, call


def broker(request):
    application = json.loads(next(m.text for m in request.messages if m.role == "user"))
    applicant_id = application["applicant_id"]
    results = [m.text for m in request.messages if m.role == "tool"]
    match results:
        case []:
            return call("verify_identity", applicant_id=applicant_id)
        case [_identity]:
            return call("underwrite", **application)
        case [_identity, question] if "needs_information" in question:
            return call("get_medical_exam", applicant_id=applicant_id)
        case [_identity, _question, exam]:
            return call("underwrite", **application, more_information=json.loads(exam))
    return results[-1]


model = os.getenv("EXAMPLE_MODEL") or ScriptedModel(broker)
