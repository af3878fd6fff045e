import type { ComponentChildren } from "preact";
import { links, useTitle } from "../address.ts";
import { Tabs } from "../parts/controls.tsx";

const tabs = { Space: links.space, Cache: links.cache };

/** What the views of the server's disk share. The children are actions. */
export function StorageHead({ current, children }: { current: keyof typeof tabs; children?: ComponentChildren }) {
  useTitle(current);
  return (
    <>
      <div class="head">
        <h1>Storage</h1>
        {children}
      </div>
      <Tabs label="Storage" tabs={tabs} current={current} />
    </>
  );
}
