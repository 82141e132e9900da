"""Asks the reviewer about replies that leave a TODO."""

from wit_world import exports
from wit_world.exports import handler, manifest
from wit_world.imports import send, transcript


class Manifest(exports.Manifest):
    def describe(self):
        return manifest.Description(
            name="todo-py",
            version="0.1.0",
            about="Asks the reviewer about replies that leave a TODO",
            events=[manifest.Subscription("stop", manifest.Place.HOST)],
            commands=[],
            tools=[],
            skills=[],
            settings=[],
            grants=["transcript:turn", "send:reviewer"],
        )


class Handler(exports.Handler):
    # A refusal is raised, and one that is not caught fails the call.
    def handle(self, context, event):
        reply = None if context.muted else transcript.current().reply
        if reply and "TODO" in reply:
            sections = [send.Section(None, "Can this TODO wait?"), send.Section(send.Heading.AGENT, reply)]
            send.queue(send.Message("reviewer", sections, inline=False, steer=False, key=None, max_bytes=None, report=False))
        return handler.Outcome_Nothing()
