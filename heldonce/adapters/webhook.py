"""One JSON message to a webhook. Its URL is a secret, and reaches no error or log."""

import html
import json
import urllib.request
from http.client import HTTPException

from heldonce.errors import HeldonceError


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST loses its message, and the page that it ends on still answers 200."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post_message(url: str, text: str) -> None:
    # Slack reads &, < and > as markup, with which a name could ping a whole channel.
    body = json.dumps({"text": html.escape(text, quote=False)}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=30).close()
        return
    except (OSError, ValueError, HTTPException) as error:
        problem = getattr(error, "code", type(error).__name__)
    raise HeldonceError(
        f"There is an alarm, and its webhook failed ({problem}). The windows are recorded, and "
        "the next run sends it again."
    )
