import type { Page, ScanRequest } from '../../../catalog/read.js';
import type { Row } from '../../../catalog/table.js';
import { rowDecoder } from '../model/decode.js';
import type { Item } from '../model/item.js';
import { itemJson } from '../model/item-json.js';
import { identityOf } from '../model/layout.js';
import type { Matcher } from '../model/matcher.js';
import type { TableModel } from '../model/table.js';

/** Gives the function that turns items into the rows that a request asks for. */
export function pageMaker(model: TableModel, request: ScanRequest): (items: readonly Item[], matches: Matcher) => Page {
  const decode = rowDecoder(model, request.columns, request.marksMisfits);
  const { keys } = model.layout.primary;
  return (items, matches) => {
    const rows: Row[] = [];
    const ids: string[] | undefined = request.identify ? [] : undefined;
    for (const item of items) {
      const parts = matches(item);
      if (!parts) continue;
      const row = decode(item, parts);
      rows.push(request.versioned ? [...row, itemJson(item)] : row);
      ids?.push(identityOf(item, keys));
    }
    return { rows, ids };
  };
}
