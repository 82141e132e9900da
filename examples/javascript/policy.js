// Asks the reviewer about replies that leave a TODO.

import { queue } from "kibitz:policy/send@0.1.0";
import { current } from "kibitz:policy/transcript@0.1.0";

export const manifest = {
  describe: () => ({
    name: "todo-js",
    version: "0.1.0",
    about: "Asks the reviewer about replies that leave a TODO",
    events: [{ event: "stop", place: "host" }],
    commands: [],
    tools: [],
    skills: [],
    settings: [],
    grants: ["transcript:turn", "send:reviewer"],
  }),
};

export const handler = {
  // A refusal is thrown, and one that is not caught fails the call.
  handle(context) {
    const reply = context.muted ? undefined : current().reply;
    if (reply?.includes("TODO")) {
      const sections = [{ text: "Can this TODO wait?" }, { heading: "agent", text: reply }];
      queue({ to: "reviewer", sections, inline: false, steer: false, report: false });
    }
    return { tag: "nothing" };
  },
};
