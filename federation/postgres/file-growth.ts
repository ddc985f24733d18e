import { PGlite } from '@electric-sql/pglite';
import type { Internals } from './internals.js';

/** Watches the files of a worker's data directory, at the place where Emscripten hands them to Node. */

interface FileNode {
  readonly name: string;
  readonly parent: FileNode;
}

interface Stream {
  readonly node: FileNode;
}

interface Attributes {
  readonly size?: number;
}

interface NodeFileSystem {
  lookupNode(parent: FileNode, name: string): FileNode;
  /** All files of the data directory share their operations. */
  lookupPath(path: string): {
    readonly node: {
      readonly node_ops: {
        getattr(node: FileNode): { size: number };
        setattr(node: FileNode, attributes: Attributes): void;
        unlink(parent: FileNode, name: string): void;
      };
      readonly stream_ops: {
        setattr(stream: Stream, attributes: Attributes): void;
        llseek(stream: Stream, offset: number, whence: number): number;
        write(stream: Stream, heap: unknown, address: number, length: number, position: number): number;
      };
    };
  };
}

/** Postgres survives a full disk only when it extends a relation or a temporary file. The rest is counted regardless. */
export type FileKind = 'data' | 'catalog' | 'other';

const noSpaceErrno = 51;
const fromEnd = 2;
const firstUserFile = 16_384;
/** What an empty file takes. Postgres leaves those of dropped tables until a checkpoint. */
const leastFileBytes = 4096;

function kindOf({ name, parent }: FileNode): FileKind {
  if (/^(pgsql_tmp|t\d+_\d)/.test(name)) return 'data';
  if (parent.parent.name !== 'base' || !/^\d/.test(name)) return 'other';
  return Number.parseInt(name, 10) < firstUserFile ? 'catalog' : 'data';
}

/**
 * Tells `resize` of each change of a file's size, beforehand. If it returns false, Postgres finds the disk full.
 * From here on the write-ahead log is thrown away, since a worker that crashes is never recovered.
 */
export function watchFileGrowth({ FS }: Internals, resize: (bytes: number, kind: FileKind) => boolean): void {
  const system = FS as unknown as NodeFileSystem;
  const { node_ops: nodes, stream_ops: streams } = system.lookupPath(`${PGlite.paths.PGDATA}/PG_VERSION`).node;
  const original = { nodes: { ...nodes }, streams: { ...streams } };
  const sizes = new WeakMap<FileNode, number>();
  /** Postgres seeks to the end of each relation that it plans for, which would be a system call every time. */
  const ends = new WeakMap<FileNode, number>();
  const sizeOf = (node: FileNode): number => sizes.get(node) ?? nodes.getattr(node).size;
  const setSize = (node: FileNode, bytes: number | undefined): void => {
    if (bytes === undefined) return;
    ends.delete(node);
    const size = Math.max(bytes, leastFileBytes);
    const change = size - sizeOf(node);
    if (change !== 0 && !resize(change, kindOf(node))) throw new FS.ErrnoError(noSpaceErrno);
    sizes.set(node, size);
  };
  let segment: FileNode | undefined;
  const discardLog = (node: FileNode): void => {
    if (node === segment || !/^[0-9A-F]{24}$/.test(node.name)) return;
    if (segment) original.nodes.unlink(segment.parent, segment.name);
    segment = node;
  };

  streams.llseek = (stream, offset, whence) => {
    const { node } = stream;
    if (whence !== fromEnd || node.parent.name === 'pg_wal') return original.streams.llseek(stream, offset, whence);
    const end = ends.get(node) ?? original.streams.llseek(stream, 0, fromEnd);
    ends.set(node, end);
    return end + offset;
  };
  streams.write = (stream, heap, address, length, position) => {
    const { node } = stream;
    if (node.parent.name === 'pg_wal') {
      discardLog(node);
      return length;
    }
    setSize(node, Math.max(sizeOf(node), position + length));
    return original.streams.write(stream, heap, address, length, position);
  };
  streams.setattr = (stream, attributes) => {
    setSize(stream.node, attributes.size);
    original.streams.setattr(stream, attributes);
  };
  nodes.setattr = (node, attributes) => {
    if (node.parent.name !== 'pg_wal') setSize(node, attributes.size);
    original.nodes.setattr(node, attributes);
  };
  nodes.unlink = (parent, name) => {
    const node = system.lookupNode(parent, name);
    const size = sizeOf(node);
    original.nodes.unlink(parent, name);
    resize(-size, kindOf(node));
  };
}
