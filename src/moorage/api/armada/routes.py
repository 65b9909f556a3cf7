from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool

from moorage.api import long_poll
from moorage.api.armada import replies
from moorage.api.magnum.common import OPERATION_HEADER
from moorage.charts.deploy import Options
from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input
from moorage.charts.documents.problems import ManifestError
from moorage.charts.documents.reader import MOST_BYTES
from moorage.charts.maintenance import Rollback
from moorage.model.errors import InvalidError
from moorage.model.operation import Operation
from moorage.services import armada, operations
from moorage.services.armada import Armada
from moorage.services.context import Context

Given = ParamSpec("Given")
Result = TypeVar("Result")
Model = TypeVar("Model", bound=BaseModel)
router = APIRouter(prefix="/api/v1.0")
_YAML = ("application/x-yaml", "application/yaml", "text/yaml")
# These calls may take an hour, so they do not share the threads of Magnum's.
_THREADS = CapacityLimiter(32)
Seconds = Annotated[int | None, Field(ge=0, le=10**8)]


class ApplyQuery(BaseModel):
    disable_update_pre: bool = False
    disable_update_post: bool = False
    enable_chart_cleanup: bool = False
    wait: bool = False
    dry_run: bool = False
    timeout: Seconds = None
    target_manifest: str | None = None
    set: list[str] = Field([], description="Overrides for a YAML body; Moorage's own addition")


class References(BaseModel):
    hrefs: list[str]
    overrides: list[str] | None = None


class Reference(BaseModel):
    href: str


def _allowed(rule: str) -> Any:
    def open_service(request: Request) -> Armada:
        return Armada(request.state.context, request.state.caller, request.state.cluster, rule)

    return Depends(open_service)


@router.post("/apply")
async def apply(
    request: Request,
    service: Annotated[Armada, _allowed("armada:create_endpoints")],
    query: Annotated[ApplyQuery, Query()],
) -> Response:
    body, settings = await _body(request), query.set
    if _media(request) == "application/json":
        references = await _in_thread(_parse, References, body, '{"hrefs": [...], "overrides": [...]}')
        documents = await _in_thread(service.read, references.hrefs)
        settings = [*settings, *(references.overrides or ())]
    elif _media(request) in _YAML:
        documents = [Text("body", body)]
    else:
        raise HTTPException(415, "The body must be application/x-yaml, or application/json with hrefs")
    given = Input(documents=documents, settings=settings, target_manifest=query.target_manifest, timeout=query.timeout)
    options = Options(
        sequence_all=query.wait,
        cleanup=query.enable_chart_cleanup,
        skip_pre_actions=query.disable_update_pre,
        skip_post_actions=query.disable_update_post,
    )
    answer = await _in_thread(service.apply, given, options, dry_run=query.dry_run)
    if isinstance(answer, Operation):
        request.state.reply_headers[OPERATION_HEADER] = answer.uuid
        answer = await _wait_for_result(request.state.context, answer.uuid)
    return JSONResponse({"message": answer})


@router.post("/validatedesign")
async def validate(request: Request, service: Annotated[Armada, _allowed("armada:validate_manifest")]) -> Response:
    documents = [Text("body", body := await _body(request))]
    if _media(request) == "application/json":
        reference = await _in_thread(_parse, Reference, body, '{"href": ...}')
        documents = await _in_thread(service.read, [reference.href])
    try:
        return replies.validation(await _in_thread(service.validate, Input(documents=documents)))
    except ManifestError as error:
        if any(problem.kind == "syntax" for problem in error.problems):
            raise
        return replies.validation(error.problems)


@router.get("/releases")
async def list_releases(service: Annotated[Armada, _allowed("armada:get_release")]) -> dict[str, Any]:
    names = defaultdict(list)
    for release in await _in_thread(service.releases):
        names[release.namespace].append(release.name)
    return {"releases": names}


@router.get("/status")
async def show_status(service: Annotated[Armada, _allowed("tiller:get_status")]) -> dict[str, Any]:
    return {"tiller": {"state": True, "version": await _in_thread(service.helm_version)}}


@router.get("/test/{release}")
@router.get("/test/{namespace}/{release}")
async def run_release_tests(
    request: Request, service: Annotated[Armada, _allowed("armada:test_release")], release: str, cleanup: bool = False
) -> dict[str, str]:
    tests = await _in_thread(service.test_release, release, request.path_params.get("namespace"), cleanup=cleanup)
    for reason in tests.failed.values():
        return {"result": f"FAILED: {release}", "message": "MESSAGE: Test Fail", "reason": reason}
    return {"result": f"PASSED: {release}", "message": "MESSAGE: Test Pass"}


@router.post("/tests")
async def run_manifest_tests(
    request: Request,
    service: Annotated[Armada, _allowed("armada:test_manifest")],
    target_manifest: str | None = None,
    enable_all: bool = False,
    cleanup: bool = False,
) -> dict[str, Any]:
    given = Input(documents=[Text("body", await _body(request))], target_manifest=target_manifest)
    tests = await _in_thread(service.test_manifest, given, enable_all=enable_all, cleanup=cleanup)
    return {"tests": {name: [release.name for release in found] for name, found in tests._asdict().items()}}


@router.post("/rollback/{release}")
async def roll_back(
    service: Annotated[Armada, _allowed("armada:rollback_release")], release: str, how: Annotated[Rollback, Query()]
) -> dict[str, str]:
    await _in_thread(service.roll_back, release, how)
    return {"message": f"{'(dry run) ' * how.dry_run}Rollback of {release} complete."}


@router.get("/health", status_code=204)
async def check_health() -> None:
    pass


@router.get("/metrics")
def show_metrics(request: Request) -> Response:
    text = armada.metrics(request.state.context, request.state.caller, request.state.cluster)
    return Response(text, media_type="text/plain; version=0.0.4")


async def _in_thread(function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs) -> Result:
    return await to_thread.run_sync(partial(function, *arguments, **keywords), limiter=_THREADS)


async def _wait_for_result(context: Context, operation_id: str) -> dict[str, Any]:
    with long_poll.watching(context, operation_id) as next_change:
        while (message := await run_in_threadpool(operations.apply_result, context, operation_id)) is None:
            await next_change()
    return message


def _media(request: Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"The body is larger than the limit of {MOST_BYTES >> 20} MiB")
    return bytes(body)


def _parse(model: type[Model], body: bytes, form: str) -> Model:
    try:
        return model.model_validate_json(body)
    except ValidationError:
        raise InvalidError(f"A JSON body must be of the form {form}") from None
