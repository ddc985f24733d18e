import java.sql.*;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.StringJoiner;
import org.postgresql.PGResultSetMetaData;

/** Drives pgjdbc as ../program.ts describes. */
public class Probe {
  private static final DateTimeFormatter INSTANT = DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSX");

  public static void main(String[] args) throws SQLException {
    var env = System.getenv();
    var url = "jdbc:postgresql://%s:%s/%s".formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
    try (var connection = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
      var catalog = connection.getMetaData();
      switch (args[0]) {
        case "tables" -> names(catalog.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
            "TABLE_SCHEM", "TABLE_NAME");
        case "schemas" -> names(catalog.getSchemas(), "TABLE_SCHEM");
        case "columns" -> names(catalog.getColumns(null, args[1], args[2], "%"), "COLUMN_NAME");
        case "primaryKey" -> names(catalog.getPrimaryKeys(null, args[1], args[2]), "COLUMN_NAME");
        case "references" -> names(catalog.getImportedKeys(null, args[1], args[2]),
            "PKTABLE_SCHEM", "PKTABLE_NAME", "PKCOLUMN_NAME");
        case "browse" -> browse(connection);
        case "query" -> print(prepare(connection, args).executeQuery(), Integer.MAX_VALUE);
        case "repeat" -> repeat(prepare(connection, args));
        case "maxRows" -> maxRows(connection.createStatement(), args[1], Integer.parseInt(args[2]));
        case "stream" -> stream(connection, args[1], Integer.parseInt(args[2]));
        case "recover" -> recover(connection, args[1], args[2]);
        default -> throw new IllegalArgumentException(args[0]);
      }
    }
  }

  /** What a database browser asks when it opens a table. */
  private static void browse(Connection connection) throws SQLException {
    var catalog = connection.getMetaData();
    names(catalog.getCatalogs(), "TABLE_CAT");
    names(catalog.getIndexInfo(null, "dynamodb", "orders", false, true), "INDEX_NAME");
    names(catalog.getTablePrivileges(null, "dynamodb", "orders"), "PRIVILEGE");
    names(catalog.getFunctions(null, "pgspan", "%"), "FUNCTION_NAME");
    names(catalog.getTypeInfo(), "TYPE_NAME");
    var columns = connection.prepareStatement("SELECT * FROM dynamodb.orders").getMetaData();
    var origin = columns.unwrap(PGResultSetMetaData.class);
    System.out.printf("%s.%s.%s%n", origin.getBaseSchemaName(1), origin.getBaseTableName(1), origin.getBaseColumnName(1));
  }

  private static PreparedStatement prepare(Connection connection, String[] args) throws SQLException {
    var statement = connection.prepareStatement(args[1]);
    var position = 1;
    for (var value : Arrays.copyOfRange(args, 2, args.length)) {
      statement.setObject(position++, value.matches("\\d+") ? Integer.valueOf(value) : value);
    }
    return statement;
  }

  /** Each run's rows, after a line with the format of its second column. */
  private static void repeat(PreparedStatement statement) throws SQLException {
    for (var run = 0; run < 12; run++) {
      var rows = statement.executeQuery();
      System.out.println(rows.getMetaData().unwrap(PGResultSetMetaData.class).getFormat(2) == 0 ? "text" : "binary");
      print(rows, Integer.MAX_VALUE);
    }
  }

  private static void maxRows(Statement statement, String sql, int limit) throws SQLException {
    statement.setMaxRows(limit);
    print(statement.executeQuery(sql), Integer.MAX_VALUE);
  }

  private static void stream(Connection connection, String sql, int limit) throws SQLException {
    // The fetch size counts only inside a transaction.
    connection.setAutoCommit(false);
    try (var statement = connection.createStatement()) {
      statement.setFetchSize(100);
      print(statement.executeQuery(sql), limit);
    }
    connection.commit();
  }

  private static void recover(Connection connection, String failing, String next) throws SQLException {
    connection.setAutoCommit(false);
    var savepoint = connection.setSavepoint();
    try {
      connection.createStatement().executeQuery(failing);
    } catch (SQLException error) {
      System.out.println(error.getSQLState());
      connection.rollback(savepoint);
    }
    print(connection.createStatement().executeQuery(next), Integer.MAX_VALUE);
  }

  private static void names(ResultSet rows, String... parts) throws SQLException {
    while (rows.next()) {
      var name = new StringJoiner(".");
      for (var part : parts) name.add(rows.getString(part));
      System.out.println(name);
    }
  }

  private static void print(ResultSet rows, int limit) throws SQLException {
    var columns = rows.getMetaData();
    for (var count = 0; count < limit && rows.next(); count++) {
      var line = new StringJoiner("\t");
      for (var at = 1; at <= columns.getColumnCount(); at++) {
        line.add(columns.getColumnType(at) == Types.TIMESTAMP
            ? INSTANT.format(rows.getObject(at, OffsetDateTime.class).withOffsetSameInstant(ZoneOffset.UTC))
            : String.valueOf(rows.getObject(at)));
      }
      System.out.println(line);
    }
  }
}
