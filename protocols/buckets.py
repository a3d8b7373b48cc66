"""Files on S3, reached through s3fs with the credentials that AWS's own tools use."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from heldonce.errors import DataError, HeldonceError
from heldonce.waiting import answer_of, waiting

S3 = "s3://"


@dataclass(frozen=True, order=True)
class Object:
    """`key` starts with the bucket. `tag` is the ETag, which changes with the content."""

    key: str
    tag: str
    size: int

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


def is_remote(path: str) -> bool:
    if not (scheme := re.match(r"[a-zA-Z][\w+.-]+://", path)):
        return False
    if scheme[0].lower() != S3:
        raise DataError(f"A table cannot be read from {scheme[0]}. Name a file, or {S3}BUCKET/KEY.")
    # A secret key may hold a slash. The name of an access point has colons of its own.
    if re.search("[:@]", bucket := path.split("/")[2]) and not bucket.startswith("arn:"):
        raise DataError(
            "The path holds credentials, which would be stored with the protocol. Write "
            f"{S3}BUCKET/KEY, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return True


def objects_at(url: str) -> list[Object]:
    """Return the one object of this name, or else all below it, or else all that it matches."""
    key = url[len(S3) :].rstrip("/")
    with _reaching(url) as bucket:
        try:
            about = answer_of(f"S3 at {url}", lambda: bucket.info(key))
            found = {key: about} if about["type"] == "file" else bucket.find(key, detail=True)
        except FileNotFoundError:
            found = bucket.glob(key, detail=True) if glob.has_magic(key) else {}
    return sorted(
        Object(name, each["ETag"], each["size"])
        for name, each in found.items()
        if each["type"] == "file" and not name.endswith("/")
    )


def download(found: Object, path: Path) -> None:
    with _reaching(S3 + found.key) as bucket, waiting(S3 + found.key):
        bucket.get_file(found.key, str(path))


@lru_cache(maxsize=1)
def _file_system(*_settings: object) -> Any:
    """Connect anew in another process, or when the credentials change."""
    import s3fs

    # A cached listing would hide new files, and the usual retries take minutes.
    patience = {"connect_timeout": 5, "retries": {"mode": "standard", "total_max_attempts": 3}}
    bucket = s3fs.S3FileSystem(
        skip_instance_cache=True, use_listings_cache=False, config_kwargs=patience
    )
    bucket.retries = 1
    return bucket


@contextmanager
def _reaching(url: str) -> Iterator[Any]:
    try:
        yield _file_system(os.getpid(), *(e for e in os.environ.items() if e[0].startswith("AWS_")))
    except HeldonceError:
        raise
    except ImportError:
        problem = f"{url} needs s3fs. Install heldonce with its extra `s3`."
    except PermissionError as error:
        problem = f"S3 refused access to {url}: {error}. Check your AWS credentials and rights."
    except Exception as error:
        problem = (
            f"S3 failed on {url}: {str(error).rstrip('.')}. Check AWS_ENDPOINT_URL and your AWS "
            "credentials, and run the same command again."
        )
    else:
        return
    raise HeldonceError(problem)
