import { PrismaPg } from '@prisma/adapter-pg';
import { ColumnTypeEnum } from '@prisma/driver-adapter-utils';
import pg from 'pg';

const { CHAR, TEXT } = pg.types.builtins;

/** The adapter rejects the catalog's one-byte type "char", from any Postgres. This one passes it on. */
class CatalogAdapter extends PrismaPg {
  async connect() {
    const adapter = await super.connect();
    const [performIO, queryRaw] = [adapter.performIO.bind(adapter), adapter.queryRaw.bind(adapter)];
    const characters = new Set();
    adapter.performIO = async (query) => {
      const result = await performIO(query);
      for (const field of result.fields.filter(({ dataTypeID }) => dataTypeID === CHAR)) {
        characters.add(field.name);
        field.dataTypeID = TEXT;
      }
      return result;
    };
    adapter.queryRaw = async (query) => {
      const result = await queryRaw(query);
      const columnTypes = result.columnTypes.map((type, at) =>
        characters.has(result.columnNames[at]) ? ColumnTypeEnum.Character : type,
      );
      characters.clear();
      return { ...result, columnTypes };
    };
    return adapter;
  }
}

export default {
  experimental: { adapter: true },
  engine: 'js',
  adapter: async () => new CatalogAdapter({ connectionString: process.env.DATABASE_URL }),
};
