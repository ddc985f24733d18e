import type { RelationDeclaration, SchemaDeclaration, ViewDeclaration } from '../../catalog/declarations.js';

export const defaultConfigFile = 'pgspan.yaml';

export type Environment = Readonly<Record<string, string | undefined>>;

/** The file and the environment merged, with every default filled in. */
export interface Config {
  readonly server: ServerConfig;
  readonly refreshSeconds: number;
  readonly schemas: readonly SchemaConfig[];
  readonly views: readonly ViewDeclaration[];
  readonly relations: readonly RelationDeclaration[];
}

export interface ServerConfig {
  readonly host: string;
  readonly port: number;
  readonly password?: string;
  readonly allowPlaintext: boolean;
  readonly maxConnections: number;
  readonly workers: number;
}

export interface DynamoConnection {
  readonly region?: string;
  readonly endpoint?: string;
  readonly profile?: string;
}

export interface OpenSearchConnection {
  /** Never holds credentials, so it may be shown. */
  readonly url: string;
  readonly username?: string;
  readonly password?: string;
}

export type SchemaConfig = { readonly declaration: SchemaDeclaration } & (
  | { readonly store: 'dynamodb'; readonly connection: DynamoConnection }
  | { readonly store: 'opensearch'; readonly connection: OpenSearchConnection }
);
