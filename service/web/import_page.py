"""The page that imports past runs."""

from fastapi import APIRouter, Request, Response

from ..api.access import Service, User
from .rendering import page

router = APIRouter()


@router.get("/import")
def import_runs(request: Request, context: Service, user: User) -> Response:
    return page(request, "import.html", user, limit=context.config.max_upload_mb)
