"""Help for those who write tools: a linter, and a service stub from an OpenAPI document."""

from surefoot.authoring.generate import Stub, generate
from surefoot.authoring.lint import Finding, lint_openapi, lint_tools
from surefoot.authoring.profiles import Profile, load_profile

__all__ = ["Finding", "Profile", "Stub", "generate", "lint_openapi", "lint_tools", "load_profile"]
