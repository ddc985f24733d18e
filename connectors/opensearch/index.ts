import type { Connector, Discovery, Finding } from '../../catalog/connector.js';
import type { SchemaDeclaration } from '../../catalog/declarations.js';
import { diagnose } from './diagnose.js';
import { Tables } from './discover/tables.js';
import { hasSecurityPlugin } from './security/plugin.js';
import { sourceOf } from './source.js';
import { Cluster, type Connection } from './transport/cluster.js';
import { ClusterWriter } from './write/writer.js';

export type { Connection };

export function createOpenSearchConnector(declaration: SchemaDeclaration, connection: Connection): Connector {
  return new OpenSearchConnector(declaration, new Cluster(connection));
}

class OpenSearchConnector implements Connector {
  readonly schema: string;
  private readonly writer: ClusterWriter;
  private readonly tables: Tables;

  constructor(
    private readonly declaration: SchemaDeclaration,
    private readonly cluster: Cluster,
  ) {
    this.schema = declaration.name;
    this.writer = new ClusterWriter(cluster);
    this.tables = new Tables(cluster, declaration);
  }

  async discover(signal: AbortSignal, only?: ReadonlySet<string>, background = false): Promise<Discovery> {
    // Asked now, so that no statement waits for the answer.
    const plugin = hasSecurityPlugin(this.cluster, signal).catch(() => undefined);
    const { described, unreadable } = await this.tables.refresh(signal, only, background);
    await plugin;
    return { sources: described.map(({ index, table }) => sourceOf(index, table, this.writer)), unreadable };
  }

  diagnose(signal: AbortSignal, isWritten?: (table: string) => boolean): Promise<Finding[]> {
    return diagnose(this.cluster, this.declaration, signal, isWritten);
  }

  close(): Promise<void> {
    return this.cluster.close();
  }
}
