"""As much of the Hub's HTTP API as pushing and downloading a model needs, in memory."""

import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response

TOKEN = "hf_stand_in_token"


@dataclass
class Repository:
    private: bool
    branches: dict = field(default_factory=lambda: {"main": "0" * 40})
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    def files(self, revision="main"):
        return self.commits[self.branches.get(revision, revision)]


def make_app(repositories):
    app, model = FastAPI(), "/api/models/{owner}/{name}"

    def find(request):
        parameters = request.path_params
        repository = repositories.get(f"{parameters['owner']}/{parameters['name']}")
        if repository is None or (repository.private and TOKEN not in request.headers.get("authorization", "")):
            raise HTTPException(404, headers={"X-Error-Code": "RepoNotFound"})
        revision = parameters.get("revision", "main")
        if (commit := repository.branches.get(revision, revision)) not in repository.commits:
            raise HTTPException(404, headers={"X-Error-Code": "RevisionNotFound"})
        return repository, commit

    @app.post("/api/repos/create")
    async def create(request: Request):
        body = await request.json()
        name = f"{body.get('organization') or 'team'}/{body['name']}"
        repositories.setdefault(name, Repository(bool(body.get("private")) or body.get("visibility") == "private"))
        return {"url": f"{request.base_url}{name}"}

    @app.post("/api/validate-yaml")
    def validate():
        return {}

    @app.get(model)
    @app.get(model + "/revision/{revision}")
    def info(owner: str, name: str, request: Request):
        repository, commit = find(request)
        siblings = [{"rfilename": path} for path in repository.commits[commit]]
        return {"id": f"{owner}/{name}", "sha": commit, "private": repository.private, "siblings": siblings}

    @app.post(model + "/branch/{branch}")
    def branch(branch: str, request: Request):
        repository, commit = find(request)
        repository.branches.setdefault(branch, commit)

    @app.get(model + "/tree/{revision}")
    @app.get(model + "/tree/{revision}/{folder:path}")
    def tree(request: Request):
        repository, commit = find(request)
        files = repository.commits[commit].items()
        folder = request.path_params.get("folder", "")
        return [
            {"type": "file", "path": p, "size": len(data), "oid": sha(data)}
            for p, data in files
            if p.startswith(folder)
        ]

    @app.post(model + "/preupload/{revision}")
    async def preupload(request: Request):
        return {
            "files": [
                file | {"uploadMode": "regular", "shouldIgnore": False} for file in (await request.json())["files"]
            ]
        }

    @app.post(model + "/commit/{revision}")
    async def commit(owner: str, name: str, revision: str, request: Request):
        (repository, parent), body = find(request), await request.body()
        files = dict(repository.commits[parent])
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        repository.branches[revision] = new = sha(parent.encode() + body)
        repository.commits[new] = files
        return {"commitUrl": f"{request.base_url}{owner}/{name}/commit/{new}", "commitOid": new}

    @app.api_route("/{owner}/{name}/resolve/{revision}/{path:path}", methods=["GET", "HEAD"])
    def download(path: str, request: Request):
        repository, commit = find(request)
        if (data := repository.commits[commit].get(path)) is None:
            raise HTTPException(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return Response(data, headers={"X-Repo-Commit": commit, "ETag": f'"{sha(data)}"'})

    return app


def sha(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@contextmanager
def running():
    """Yield the address on loopback, and the repositories by name."""
    repositories = {}
    server = uvicorn.Server(uvicorn.Config(make_app(repositories), "127.0.0.1", 0, log_level="warning"))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while not server.started and thread.is_alive():
        time.sleep(0.01)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}", repositories
    finally:
        server.should_exit = True
        thread.join()
