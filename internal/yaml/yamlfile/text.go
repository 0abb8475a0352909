package yamlfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf16"
)

const byteOrderMark = "\uFEFF"

// ToUTF8 returns the text of a file that is UTF-8, or UTF-16 with a byte-order
// mark. It drops the marks that begin lines: joining files leaves them there,
// and yaml.v3 reads them as text. It refuses a file larger than [MaxSize].
func ToUTF8(data []byte) (text []byte, err error) {
	switch {
	case len(data) > MaxSize:
		err = fmt.Errorf("the file is too large: the size limit is %d MiB", MaxSize/mebibyte)
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		data, err = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		data, err = fromUTF16(data, binary.BigEndian)
	}
	if err != nil {
		return nil, err
	}
	text = make([]byte, 0, len(data))
	for piece := range bytes.SplitSeq(data, []byte(byteOrderMark)) {
		if len(text) > 0 && text[len(text)-1] != '\n' && text[len(text)-1] != '\r' {
			text = append(text, byteOrderMark...)
		}
		text = append(text, piece...)
	}
	return text, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	runes := utf16.Decode(units)
	if len(data)%2 != 0 || !slices.Equal(utf16.Encode(runes), units) {
		return nil, errors.New("the file begins as UTF-16, but is not valid UTF-16; save the file as plain UTF-8 text")
	}
	return []byte(string(runes)), nil
}

// version12 matches a %YAML 1.2 line, with what follows it up to the --- that
// starts its document.
var version12 = regexp.MustCompile(`(%YAML[ \t]+1\.)2((?:\s|[#%][^\r\n]*)*[\r\n]---)`)

// asVersion11 relabels YAML 1.2 as 1.1, the only version that yaml.v3 accepts.
// The two differ in the types of bare words, and every value is read as text here.
func asVersion11(text []byte) []byte {
	for _, match := range version12.FindAllSubmatchIndex(text, -1) {
		if start, digit := match[0], match[3]; start == 0 || text[start-1] == '\n' || text[start-1] == '\r' {
			text[digit] = '1'
		}
	}
	return text
}
