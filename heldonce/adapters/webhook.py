"""Posting one message: to a webhook as JSON, or to any other service through Apprise.

The URL is a secret, and reaches no error or log.
"""

import html
import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from heldonce.adapters.quiet import hushed
from heldonce.errors import PostError

ANSWER_SECONDS, LONGEST_WAIT_SECONDS, TRIES = 30, 60, 3
LONGEST_PAUSE = timedelta(days=1)
_WEB = re.compile(r"(?i)https?://\S")
# A Teams workflow answers 202 to any JSON, and shows only an Adaptive Card.
_TEAMS = "/triggers/manual/paths/invoke"


def is_address(url: str) -> bool:
    return bool(_WEB.match(url)) or ("://" in url and len(_apprise(url)) > 0)


def post_message(url: str, title: str, text: str, fields: Mapping[str, Any], key: str) -> None:
    """Send a message. `key` is the same for each try, so that a receiver can drop a repeat."""
    title, text = _without_pings(title), _without_pings(text)
    if not _WEB.match(url):
        # Apprise gives Slack's markup its meaning back after it has escaped it.
        title, text = (re.sub(r"<(?=[!@#])", "<\u200b", each) for each in (title, text))
        with hushed("apprise", "urllib3"):
            if not _apprise(url).notify(text, title, body_format="text"):
                raise PostError("the service did not take it")
        return
    # Slack reads &, < and > as markup, with which a name could ping a whole channel.
    body = {"text": html.escape(f"{title}\n{text}", quote=False), **fields}
    _post_json(url, body | _card(title, text) if _TEAMS in url else body, key)


def _apprise(url: str) -> Any:
    import apprise

    with hushed("apprise"):
        return apprise.Apprise(
            url, asset=apprise.AppriseAsset(image_url_mask="", image_url_logo="")
        )


def _without_pings(text: str) -> str:
    return re.sub(r"(?i)@(?=everyone|here|channel|all\b)", "@\u200b", text)


def _card(title: str, text: str) -> dict[str, Any]:
    """Put the text in runs, which unlike a TextBlock are not read as Markdown."""
    blocks = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
        for line in (title, *text.splitlines())
    ]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": blocks}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _post_json(url: str, body: Mapping[str, Any], key: str) -> None:
    import httpx

    for tries_left in reversed(range(TRIES)):
        try:
            # A redirect is not followed: it would lose the message, and still end on a 200.
            with hushed("httpx", "httpcore"):
                headers = {"Idempotency-Key": key}
                answer = httpx.post(url, json=body, headers=headers, timeout=ANSWER_SECONDS)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise PostError(type(error).__name__) from None
        if answer.is_success:
            return
        if (pause := _retry_after(answer.headers.get("Retry-After", ""))) is None:
            raise PostError(str(answer.status_code))
        if pause.total_seconds() > LONGEST_WAIT_SECONDS or not tries_left:
            until = f"{datetime.now(UTC) + pause:%Y-%m-%dT%H:%M:%SZ}"
            raise PostError(f"{answer.status_code}; it asked us to wait until {until}", until)
        time.sleep(pause.total_seconds())


def _retry_after(header: str) -> timedelta | None:
    """Read the header, which gives seconds or a date."""
    try:
        if re.fullmatch(r"\d{1,9}(\.\d+)?", header.strip()):
            pause = timedelta(seconds=float(header))
        else:
            pause = parsedate_to_datetime(header) - datetime.now(UTC)
    except (ValueError, TypeError):
        return None
    return min(max(pause, timedelta()), LONGEST_PAUSE)
