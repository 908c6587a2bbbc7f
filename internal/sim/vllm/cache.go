package vllm

import (
	"container/list"
	"slices"
)

// A blockCache holds KV blocks by the hash of their whole prefix. Blocks in
// use are pinned; the others are evicted least recently used first.
type blockCache struct {
	capacity int
	private  int // reserved for output and partial blocks, which nobody shares
	blocks   map[uint64]*block
	idle     list.List // of hashes, next to go first
}

type block struct {
	users int
	idle  *list.Element
}

func newBlockCache(capacity int) *blockCache {
	return &blockCache{capacity: capacity, blocks: map[uint64]*block{}}
}

// prefix counts the leading blocks that are present.
func (c *blockCache) prefix(hashes []uint64) int {
	for i, h := range hashes {
		if c.blocks[h] == nil {
			return i
		}
	}
	return len(hashes)
}

func (c *blockCache) pinned() int { return len(c.blocks) - c.idle.Len() + c.private }

// acquire pins a sequence's blocks, or reports that they do not fit.
func (c *blockCache) acquire(hashes []uint64, private int) bool {
	need := private
	for _, h := range hashes {
		if b := c.blocks[h]; b == nil || b.users == 0 {
			need++
		}
	}
	if c.pinned()+need > c.capacity {
		return false
	}
	c.private += private
	for _, h := range hashes {
		b := c.blocks[h]
		if b == nil {
			b = new(block)
			c.blocks[h] = b
		} else if b.users == 0 {
			c.idle.Remove(b.idle)
		}
		b.users++
	}
	for len(c.blocks)+c.private > c.capacity {
		c.evictOldest()
	}
	return true
}

// release unpins blocks, tail first so that the shared head lasts longest.
func (c *blockCache) release(hashes []uint64, private int) {
	c.private -= private
	for _, h := range slices.Backward(hashes) {
		b := c.blocks[h]
		b.users--
		if b.users == 0 {
			b.idle = c.idle.PushBack(h)
		}
	}
}

// store keeps as much of a prefix as fits, unpinned.
func (c *blockCache) store(hashes []uint64) {
	hashes = hashes[:min(len(hashes), c.capacity)]
	if c.acquire(hashes, 0) {
		c.release(hashes, 0)
	}
}

func (c *blockCache) dropIdle() {
	for c.idle.Len() > 0 {
		c.evictOldest()
	}
}

func (c *blockCache) evictOldest() {
	hash := c.idle.Remove(c.idle.Front()).(uint64)
	delete(c.blocks, hash)
}
