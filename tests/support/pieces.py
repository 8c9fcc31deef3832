"""Small pieces, so that small messages cross their edges."""

from lanecrypt._messages import pipeline

_plan = pipeline.plan


def use_pieces_of(monkeypatch, chunks):
    """So many of Cobblestone's chunks. The threads and the depth stay as they would be."""
    monkeypatch.setattr(pipeline, "plan", lambda *ends: _plan(*ends)._replace(piece=chunks * 16400 + 64))
