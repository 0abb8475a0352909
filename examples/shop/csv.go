package main

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type product struct {
	SKU, Name string
	Cents     int
}

var (
	columns      = []string{"sku", "name", "price"}
	pricePattern = regexp.MustCompile(`^(\d{1,7})(?:\.(\d\d?))?$`)
)

// readProducts yields a CSV file's rows, and stops with a refusal at the first bad one.
func readProducts(file io.Reader) iter.Seq2[product, error] {
	return func(yield func(product, error) bool) {
		if err := eachProduct(file, func(p product) bool { return yield(p, nil) }); err != nil {
			yield(product{}, badRequest("nothing was imported: %w", err))
		}
	}
}

func eachProduct(file io.Reader, yield func(product) bool) error {
	text := bufio.NewReader(file)
	if start, _ := text.Peek(3); string(start) == "\uFEFF" { // Excel's mark of UTF-8
		_, _ = text.Discard(3)
	}
	rows := csv.NewReader(text)
	rows.TrimLeadingSpace, rows.FieldsPerRecord = true, -1

	var header []string
	lines := map[string]int{} // rows are imported in any order, so an SKU may come only once
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if _, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("%w; want CSV in UTF-8, with commas between the columns", err)
		} else if err != nil {
			return err
		}
		line, _ := rows.FieldPos(0)
		switch all := strings.Join(row, ""); {
		case !utf8.ValidString(all) || strings.Contains(all, "\x00"):
			err = errors.New(`the text is not UTF-8; save the file as "CSV UTF-8"`)
		case strings.TrimSpace(all) == "":
		case header == nil:
			header, err = parseHeader(row)
		default:
			var p product
			if p, err = parseProduct(header, row); err == nil && lines[p.SKU] > 0 {
				err = fmt.Errorf("sku %s is on line %d too", p.SKU, lines[p.SKU])
			}
			if err == nil && !yield(p) {
				return nil
			}
			lines[p.SKU] = line
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(lines) == 0 {
		return errors.New("the file has no products")
	}
	return nil
}

func parseHeader(row []string) (header []string, err error) {
	for _, cell := range row {
		header = append(header, strings.ToLower(strings.TrimSpace(cell)))
	}
	for _, column := range columns {
		if i := slices.Index(header, column); i < 0 || slices.Contains(header[i+1:], column) {
			return nil, fmt.Errorf("found %.80q, want the columns sku, name and price, once each and with commas between them", strings.Join(row, ","))
		}
	}
	return header, nil
}

func parseProduct(header, row []string) (product, error) {
	if len(row) != len(header) {
		return product{}, fmt.Errorf("found %d columns, want %d; a value with a comma needs quotes", len(row), len(header))
	}
	cell := func(column string) string { return strings.TrimSpace(row[slices.Index(header, column)]) }
	if name := cell("name"); name == "" || utf8.RuneCountInString(name) > 200 {
		return product{}, fmt.Errorf("name: found %.80q, want 1 to 200 characters", name)
	}
	price := pricePattern.FindStringSubmatch(cell("price"))
	if price == nil {
		return product{}, fmt.Errorf("price: found %.80q, want a number such as 1234.50", cell("price"))
	}
	cents, _ := strconv.Atoi(price[1] + (price[2] + "00")[:2])
	return product{cell("sku"), cell("name"), cents}, checkCode("sku", cell("sku"))
}

func formatProducts(products []product) string {
	var text strings.Builder
	rows := csv.NewWriter(&text)
	for _, p := range products {
		if strings.IndexAny(p.Name, "=+-@") == 0 { // a spreadsheet would run it as a formula
			p.Name = "'" + p.Name
		}
		_ = rows.Write([]string{p.SKU, p.Name, fmt.Sprintf("%d.%02d", p.Cents/100, p.Cents%100)}) // a Builder cannot fail
	}
	rows.Flush()
	return text.String()
}
