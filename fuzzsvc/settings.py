"""What the operator configures, through FUZZSVC_* environment variables."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, DirectoryPath, Field, HttpUrl
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fuzzsvc.ir.pipelines import Reach


def _split_at(separator: str | None) -> BeforeValidator:
    def split(value: Any) -> Any:
        return list(filter(None, value.split(separator))) if isinstance(value, str) else value

    return BeforeValidator(split)


def _as_browsers_write(address: str) -> str:
    """It is compared with their `Origin`: lower case, punycode, no default port."""
    try:
        return str(HttpUrl(address)).rstrip("/")
    except ValueError:
        raise ValueError("give a web address, such as https://fuzz.example.org") from None


WebAddress = Annotated[str, AfterValidator(_as_browsers_write)]
Folder = Annotated[DirectoryPath, BeforeValidator(lambda path: Path(path).expanduser().absolute())]
LogLevel = Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(str.upper)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FUZZSVC_", env_ignore_empty=True)

    database_url: str = "sqlite:///fuzzsvc.db"
    target_folders: Annotated[tuple[Folder, ...], NoDecode, _split_at(os.pathsep)] = ()
    builds_folder: Path = Field(default_factory=lambda: Path.home() / ".local/share/fuzzsvc/builds")
    # Apprise addresses, which may hold commas, so spaces part them.
    notify_urls: Annotated[tuple[str, ...], NoDecode, _split_at(None)] = ()
    # Digests leave out the findings whose reach is narrower than this.
    notify_reach: Annotated[Reach, BeforeValidator(str.lower)] = "legacy-model"
    # Where people reach the dashboard. With it, every request needs a token.
    public_url: WebAddress | None = None
    # A worker silent for this many seconds loses its shard. It reports every second.
    worker_timeout: float = Field(default=20, ge=3)
    log_level: LogLevel = "INFO"

    # Where the server listens. `serve --host` and `--port` override these.
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
