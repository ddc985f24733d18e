// Drives pgx as ../program.ts describes. PROBE_OPTIONS adds to the connection string.
package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var ctx = context.Background()

func main() {
	conn := must(pgx.Connect(ctx, os.Getenv("PROBE_OPTIONS")))
	defer conn.Close(ctx)
	sql, rest := os.Args[2], os.Args[3:]
	switch os.Args[1] {
	case "query":
		show(must(conn.Query(ctx, sql, parameters(rest)...)), math.MaxInt)
	case "stream":
		show(must(conn.Query(ctx, sql)), must(strconv.Atoi(rest[0])))
	case "recover":
		_, err := conn.Exec(ctx, sql)
		var refusal *pgconn.PgError
		if errors.As(err, &refusal) {
			fmt.Println(refusal.Code)
		}
		show(must(conn.Query(ctx, rest[0])), math.MaxInt)
	case "batch":
		batch := &pgx.Batch{}
		for _, key := range rest {
			batch.Queue(sql, key)
		}
		results := conn.SendBatch(ctx, batch)
		defer results.Close()
		for range rest {
			show(must(results.Query()), math.MaxInt)
		}
	default:
		log.Fatalf("unknown method %s", os.Args[1])
	}
}

func parameters(texts []string) (values []any) {
	for _, text := range texts {
		if number, err := strconv.Atoi(text); err == nil {
			values = append(values, number)
		} else {
			values = append(values, text)
		}
	}
	return values
}

func show(rows pgx.Rows, limit int) {
	for count := 0; count < limit && rows.Next(); count++ {
		var line []string
		for _, value := range must(rows.Values()) {
			line = append(line, format(value))
		}
		fmt.Println(strings.Join(line, "\t"))
	}
	rows.Close()
	must(rows, rows.Err())
}

func format(value any) string {
	switch typed := value.(type) {
	case time.Time:
		return typed.UTC().Format("2006-01-02T15:04:05.000Z")
	case driver.Valuer:
		return fmt.Sprint(must(typed.Value()))
	default:
		return fmt.Sprint(value)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
