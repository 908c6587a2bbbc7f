package tree

import "slices"

// OfFiles returns a snapshot of one directory that holds some files, given their content by name.
func OfFiles(files map[string][]byte) (*Snapshot, error) {
	snapshot := &Snapshot{Content: Objects{}}
	var listing []Entry
	for name, content := range files {
		entry := Entry{Name: name, Kind: KindFile, Size: int64(len(content))}
		for chunk := range slices.Chunk(content, chunkSize) {
			entry.Chunks = append(entry.Chunks, snapshot.Content.Add(chunk))
		}
		listing = append(listing, entry)
	}
	var err error
	snapshot.Tree, err = Open(storeListing(snapshot.Content, listing), snapshot.Content.Get)
	return snapshot, err
}
