package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"regexp"

	"github.com/klauspost/compress/zstd"
)

// A Hash is the SHA-256 of an object, in hexadecimal. The hash of a tree is that of its top directory.
type Hash string

var wellFormedHash = regexp.MustCompile(`^[0-9a-f]{64}$`)

// HashOf returns the hash of some bytes.
func HashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return Hash(hex.EncodeToString(sum[:]))
}

// Valid reports whether h has the form of a hash, which also makes it safe as a file name.
func (h Hash) Valid() bool { return wellFormedHash.MatchString(string(h)) }

// Short returns enough of the hash for a person to tell two apart.
func (h Hash) Short() string { return fmt.Sprintf("%.12s", string(h)) }

// Objects holds directory listings and chunks of files by their hashes.
type Objects map[Hash][]byte

// Add stores an object, and returns its hash.
func (o Objects) Add(data []byte) Hash {
	hash := HashOf(data)
	o[hash] = data
	return hash
}

// Get returns those of the objects that o has. It is a Source.
func (o Objects) Get(hashes []Hash) (Objects, error) {
	found := Objects{}
	for _, hash := range hashes {
		if data, ok := o[hash]; ok {
			found[hash] = data
		}
	}
	return found, nil
}

// A Source fetches objects. It leaves out those that it does not have.
type Source func(hashes []Hash) (Objects, error)

const (
	// MaxPack is the most bytes that a pack holds before compression.
	MaxPack        = 8 << 20
	maxPackObjects = 10_000
)

// The options are constant and valid, so these cannot fail.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxPack), zstd.WithDecoderConcurrency(1))
)

// Pack compresses some of the objects for sending: as many as fit in MaxPack, in the order given.
// A pack names no hashes, because its reader must work them out for itself.
func (o Objects) Pack(hashes []Hash) []byte {
	var plain []byte
	for _, hash := range hashes[:min(len(hashes), maxPackObjects)] {
		data, ok := o[hash]
		if !ok {
			continue
		}
		if len(plain)+binary.MaxVarintLen32+len(data) > MaxPack {
			break
		}
		plain = binary.AppendUvarint(plain, uint64(len(data)))
		plain = append(plain, data...)
	}
	return compressor.EncodeAll(plain, nil)
}

// Unpack reads what Pack wrote.
func Unpack(pack []byte) (Objects, error) {
	plain, err := decompressor.DecodeAll(pack, nil)
	if err != nil {
		return nil, invalidf("the pack is damaged, or holds over %d MiB: %v", MaxPack>>20, err)
	}
	objects := Objects{}
	for count := 0; len(plain) > 0; count++ {
		if count == maxPackObjects {
			return nil, invalidf("a pack may hold %d objects at most", maxPackObjects)
		}
		size, header := binary.Uvarint(plain)
		if header <= 0 || size > uint64(len(plain)-header) {
			return nil, InvalidError("the pack ends in the middle of an object")
		}
		end := header + int(size)
		objects.Add(plain[header:end])
		plain = plain[end:]
	}
	return objects, nil
}
