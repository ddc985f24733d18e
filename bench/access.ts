export type Item = Record<string, unknown>;
export type Scalar = string | number | boolean;
export type Condition = readonly [column: string, operator: '=' | '<' | '<=' | '>' | '>=', value: Scalar];

export interface ReadOptions {
  readonly where?: readonly Condition[] | undefined;
  /** Stops after this many records. */
  readonly limit?: number | undefined;
  /** For OpenSearch. */
  readonly sort?: object;
  /** For DynamoDB. */
  readonly segments?: number;
  readonly onPage?: (items: Item[]) => void;
}

/** One table as a program that calls its store's SDK sees it. */
export interface Access {
  /** The most keys that one `fetch` takes for that column. */
  batchSize(column: string): number;
  read(options: ReadOptions & Required<Pick<ReadOptions, 'onPage'>>): Promise<void>;
  /** `where` is only a saving: other records of those keys may come too. */
  fetch(column: string, keys: readonly Scalar[], where: readonly Condition[]): Promise<Item[]>;
}
