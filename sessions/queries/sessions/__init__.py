"""Sessions, their trees and their events."""
