// Every view. Its code is the default export of `views/NAME.js`, and its styles are in `views/NAME.css`.
// A view is a function of the route. It gives `render(data)` and, if it needs more than the status, `load()`.
// It may give `renderBare()`, which stands in while there is no data: at the first load, or with the Zoo down.
//
// `group` puts a view in the menu, and `under` names the entry that stands for one that is not there.
// `key` follows `g` on the keyboard. `badge` counts, from the status, what waits there for the operator.

import { troubles } from "./troubles.js";

export const VIEWS = new Map(Object.entries({
  overview: { group: "Work", key: "o", badge: (status) => troubles(status).length },
  approvals: { group: "Work", key: "a", badge: (status) => status.approvals },
  inbox: { group: "Work", key: "i", badge: (status) => Math.max(status.inbox ?? 0, status.questions ?? 0) },
  tasks: { group: "Work", key: "t" },
  jobs: { group: "Work", key: "j" },

  wiki: { group: "Knowledge", key: "w" },
  lessons: { group: "Knowledge", key: "l" },

  signals: { group: "Oversight", key: "s" },
  authority: { group: "Oversight", key: "u" },

  soul: { under: "overview" },
  run: { under: "overview" },
  task: { under: "tasks" },
}));

export const MENU = [...VIEWS].filter(([, view]) => view.group).map(([name, view]) => ({ name, ...view }));
